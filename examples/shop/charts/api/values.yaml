image: nginx:1.29-alpine
database:
  host: ""
  password: ""
