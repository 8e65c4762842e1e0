name: stock
key: [sku]
unique: per_day
nulls: [n/a, "-"]
columns:
  sku: {type: STRING, from: Article no, required: true}
  aisle: STRING
  on_hand: {type: INT64, from: On hand, required: true}
  price: {type: NUMERIC, format: decimal_comma}
  worth: {type: NUMERIC, expr: on_hand * price}
where: aisle != 'Returns'
reports:
  worth_by_aisle: |
    SELECT aisle, COUNT(*) AS articles, SUM(worth) AS worth
    FROM stock_daily WHERE event_date = @run_date GROUP BY aisle
