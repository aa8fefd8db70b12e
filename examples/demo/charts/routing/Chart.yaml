apiVersion: v2
name: routing
description: The Route kind, and the router's settings
version: 1.0.0
