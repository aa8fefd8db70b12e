apiVersion: v2
name: database
description: PostgreSQL with a generated password
version: 1.0.0
