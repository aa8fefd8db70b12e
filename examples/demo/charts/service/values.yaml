image: nginx:1.29-alpine
replicas: 1
# The path under which the router serves it, if any.
route: ""
# The release whose database it uses, and whether to migrate that before each rollout.
database: ""
migrate: false
