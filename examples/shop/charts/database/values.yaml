image: postgres:17-alpine
storage: 1Gi
