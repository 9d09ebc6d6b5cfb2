# nutcracker -c examples/twemproxy.yml -a 127.0.0.1
larder:
  listen: 127.0.0.1:6379
  redis: true
  # The default, fnv1a_64, sends short tags such as user numbers to the same server.
  hash: murmur
  hash_tag: "{}"
  distribution: ketama
  # Ejecting a server would send its keys to another, which does not have them.
  auto_eject_hosts: false
  timeout: 2000
  # Keys follow the names, so a server can move to another address.
  servers:
    - 127.0.0.1:6380:1 first
    - 127.0.0.1:6381:1 second
