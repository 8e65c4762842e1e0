name: events
key: [id]
time: sent_at
columns:
  id: STRING
  sent_at: TIMESTAMP
  user_id: STRING
  kind: STRING
  page: STRING
  items: {type: RECORD, repeated: true, fields: {sku: STRING, quantity: INT64, price: NUMERIC}}
views:
  page_views: SELECT id, sent_at, user_id, page, event_date FROM events WHERE kind = 'page_view'
  purchases: SELECT id, sent_at, user_id, items, event_date FROM events WHERE kind = 'purchase'
  order_lines: >
    SELECT id AS order_id, item.sku, item.quantity * item.price AS amount, event_date
    FROM purchases, UNNEST(items) AS item
  per_minute: >
    SELECT event_date, TIMESTAMP_TRUNC(sent_at, MINUTE) AS minute, COUNT(*) AS events
    FROM events GROUP BY event_date, minute
reports:
  weekly_users:
    lookback: 6d
    sql: >
      SELECT COUNT(DISTINCT user_id) AS users FROM events
      WHERE event_date BETWEEN DATE_SUB(@run_date, INTERVAL 6 DAY) AND @run_date
