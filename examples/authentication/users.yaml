# Choose a password of your own, and keep it out of Git.
apiVersion: v1
kind: Secret
metadata:
  name: web-users
  namespace: quickstart
type: kubernetes.io/basic-auth
stringData:
  username: admin
  password: change-me
