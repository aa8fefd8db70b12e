replicas: 2
route: /api
database: database
migrate: true
