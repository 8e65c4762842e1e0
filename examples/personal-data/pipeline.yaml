name: visits
key: [id]
time: at
subject: user_id
retention: {archive: 90d}
columns:
  id: STRING
  at: TIMESTAMP
  user_id: STRING
  email: {type: STRING, store: false}
  provider: {type: STRING, expr: "REGEXP_EXTRACT(email, '@(.+)')"}
