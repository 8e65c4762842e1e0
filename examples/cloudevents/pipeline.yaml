name: events
key: [source, id]
time: happened_at
where: type != 'com.example.ping'
columns:
  id: {type: STRING, attribute: ce-id}
  source: {type: STRING, attribute: ce-source}
  type: {type: STRING, attribute: ce-type, required: true}
  happened_at: {type: TIMESTAMP, attribute: ce-time}
  total: NUMERIC
