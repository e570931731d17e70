- name: Warm the cache
  raw: "true"
