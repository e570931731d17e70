- raw: "{{ do }} restart proxy"
  listen: proxy changed
