apiVersion: v2
name: service
description: A web service, with an optional route and migration
version: 1.0.0
