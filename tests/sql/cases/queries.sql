SELECT ${COUNT,SUM,AVG,MIN,MAX}(${qty,price,rate}) AS v FROM orders
SELECT COUNT(*) AS n, COUNT(DISTINCT who) AS people, COUNTIF(qty > 1) AS big FROM orders
SELECT COUNTIF(qty > 1) AS a, SUM(qty) AS b, ARRAY_AGG(id) AS c, STRING_AGG(who) AS d, LOGICAL_AND(qty > 0) AS e, AVG(price) AS f FROM orders WHERE FALSE
SELECT ${STDDEV,STDDEV_SAMP,VAR_SAMP,STDDEV_POP,VARIANCE,VAR_POP,BIT_XOR,BIT_AND}(qty) AS v FROM orders
SELECT ${CORR,COVAR_POP,COVAR_SAMP}(qty, rate) AS v FROM orders
SELECT LOGICAL_AND(qty > 0) AS every, LOGICAL_OR(qty > 2) AS one, SUM(DISTINCT LENGTH(who)) AS lengths FROM orders
SELECT ARRAY_AGG(${who IGNORE NULLS ORDER BY id DESC,DISTINCT who IGNORE NULLS ORDER BY who,id ORDER BY price LIMIT 2}) AS v FROM orders
SELECT ARRAY_AGG(STRUCT(id, who) ORDER BY placed DESC LIMIT 1)[OFFSET(0)].who AS v FROM orders
SELECT STRING_AGG(DISTINCT who, ' & ' ORDER BY who DESC) AS v, ARRAY_CONCAT_AGG(tags ORDER BY id) AS w FROM orders
SELECT ANY_VALUE(who HAVING ${MAX,MIN} price) AS v FROM orders
SELECT who, SUM(price * qty) AS total, SAFE_DIVIDE(SUM(price), COUNT(*)) AS mean, ROUND(AVG(price), 1) AS r FROM orders GROUP BY ${who,1,ALL} ORDER BY who
SELECT DATE(placed, 'Europe/Paris') AS placed, COUNT(*) AS n FROM orders GROUP BY placed ORDER BY placed DESC
SELECT UPPER(TRIM(who)) AS name, COUNT(*) AS n FROM orders GROUP BY UPPER(TRIM(who)) ORDER BY 1
SELECT who, SUM(qty) AS total FROM orders GROUP BY who HAVING total > 0 AND COUNT(*) >= 1 ORDER BY total / 2 DESC
SELECT who, SUM(qty) / COUNT(*) AS v, CAST(SUM(price) AS STRING) AS text, FORMAT('%d', COUNT(*)) AS n FROM orders GROUP BY who ORDER BY who NULLS LAST
SELECT who, COUNT(*) AS n FROM orders GROUP BY ROLLUP (who) ORDER BY n, who
SELECT address.city, COUNT(*) AS n FROM orders GROUP BY city ORDER BY city
SELECT DISTINCT LOWER(who) AS who FROM orders ORDER BY who
SELECT id, ${ROW_NUMBER(),RANK(),DENSE_RANK(),PERCENT_RANK(),CUME_DIST(),NTILE(2),LAG(price),LEAD(who),SUM(price),AVG(price),FIRST_VALUE(qty IGNORE NULLS),LAST_VALUE(qty),COUNTIF(qty > 0),STRING_AGG(who),ARRAY_AGG(id)} OVER (ORDER BY placed) AS v FROM orders ORDER BY id
SELECT id, LAG(qty, 2, -1) OVER w AS a, NTH_VALUE(id, 2) OVER w AS b FROM orders WINDOW w AS (ORDER BY id) ORDER BY id
SELECT id, AVG(qty) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS v, price / SUM(price) OVER (PARTITION BY who) AS share FROM orders ORDER BY id
SELECT id, PERCENTILE_${CONT,DISC}(qty, 0.5) OVER () AS v FROM orders ORDER BY id
SELECT who, SUM(COUNT(*)) OVER (ORDER BY who) AS v FROM orders GROUP BY who ORDER BY who
SELECT id, ROW_NUMBER() OVER (PARTITION BY who ORDER BY placed DESC) AS r FROM orders QUALIFY r = 1 ORDER BY id
SELECT id, tag FROM orders${ CROSS JOIN, LEFT JOIN, JOIN} UNNEST(tags) AS tag ORDER BY id, tag
SELECT id, tag, o FROM orders, UNNEST(tags) tag WITH OFFSET o ORDER BY id, o
SELECT id, tag FROM orders AS o, o.tags AS tag ORDER BY id, tag
SELECT key, COUNT(*) AS n FROM orders, UNNEST(params) GROUP BY key ORDER BY key
SELECT p.* FROM orders, UNNEST(params) AS p ORDER BY value
SELECT (SELECT value FROM UNNEST(params) WHERE key = 'page') AS page, COUNT(*) AS n FROM orders GROUP BY page ORDER BY page
SELECT id FROM orders WHERE 'a' IN UNNEST(tags) OR EXISTS(SELECT 1 FROM UNNEST(params) WHERE key = 'ref') ORDER BY id
SELECT day FROM UNNEST(GENERATE_DATE_ARRAY('2024-03-30', '2024-04-02')) AS day LEFT JOIN orders ON DATE(placed) = day WHERE id IS NULL
SELECT * FROM UNNEST([3, 1]) AS x WITH OFFSET ORDER BY x
SELECT o.id, p.age FROM orders o ${,LEFT,FULL} JOIN people p ON o.who = p.who ORDER BY id, age
SELECT * FROM (SELECT id, who FROM orders) ${,FULL} JOIN people USING (who) ORDER BY who, id
SELECT id FROM orders WHERE who ${IN,NOT IN} (SELECT who FROM people) ORDER BY id
SELECT id, (SELECT MAX(age) FROM people WHERE people.who = orders.who) + 1 AS v FROM orders ORDER BY id
SELECT ARRAY(SELECT AS STRUCT who, age FROM people ORDER BY age DESC) AS v
SELECT who FROM orders ${UNION DISTINCT,EXCEPT DISTINCT,INTERSECT DISTINCT} SELECT who FROM people ORDER BY who
SELECT v / 4 AS v FROM (SELECT price AS v FROM orders UNION ALL SELECT age FROM people) ORDER BY v
SELECT * EXCEPT (tags, params, doc, address) REPLACE (price / 3 AS price) FROM orders ORDER BY id LIMIT 2 OFFSET 1
SELECT address.*, JSON_VALUE(doc.v) AS v, o.doc.v IS NULL AS missing FROM orders AS o ORDER BY id
SELECT TO_JSON_STRING(p) AS v FROM people p ORDER BY age
SELECT city FROM (SELECT AS VALUE address FROM orders WHERE id = 1)
WITH daily AS (SELECT DATE(placed) AS day, SUM(price) AS total FROM orders GROUP BY day) SELECT DATE_ADD(day, INTERVAL 1 DAY) AS next, total / 3 AS third FROM daily ORDER BY day
WITH RECURSIVE up AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM up WHERE n < 3) SELECT n / 2 AS v FROM up ORDER BY n
SELECT * FROM (SELECT who, qty FROM orders) PIVOT (MAX(qty) FOR who IN ('ann', 'bob'))
SELECT id FROM orders ORDER BY IEEE_DIVIDE(qty, qty), id
-- GoogleSQL refuses these, or fails on them.
SELECT id FROM orders WHERE qty = '2'
SELECT qty + 1 AS more FROM orders WHERE more > 1
SELECT id / qty AS v FROM orders
SELECT (SELECT id FROM orders) AS v
