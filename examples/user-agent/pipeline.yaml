name: visits
transform: agents.py:add_browser
key: [id]
time: visited_at
columns:
  id: STRING
  visited_at: TIMESTAMP
  browser: STRING
