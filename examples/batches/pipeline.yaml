name: clicks
message: {compression: gzip, split: batch}
key: [id]
time: clicked_at
columns:
  id: STRING
  clicked_at: TIMESTAMP
  page: {type: STRING, required: true}
  app: {type: STRING, envelope: context.app}
