apiVersion: v2
name: api
description: An API that is told where its database is
version: 1.0.0
