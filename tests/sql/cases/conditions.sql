n ${=,!=,<,<=,>,>=,<>} ${m,f,p}
s ${=,<,>=} w
b < c
t ${=,>} u
d <= e
f > 0
p > 0.5
yes ${=,<,AND,OR} also
NOT yes
yes IS ${TRUE,NOT TRUE,FALSE,NOT FALSE,NULL,NOT NULL}
${s,j,rec,ints} IS NULL
k IS ${DISTINCT,NOT DISTINCT} FROM i
k ${BETWEEN,NOT BETWEEN} i AND 3
d BETWEEN '2023-01-01' AND '2024-02-29'
k ${IN,NOT IN} (1, i, 13)
w IN ('a', 'ö')
f IN (1, 2.5)
(k, w) IN ((1, 'a'), (2, 'an'))
IEEE_DIVIDE(k, 0) ${=,!=,<,>,>=} IEEE_DIVIDE(i, 0)
IEEE_DIVIDE(k, 0) ${>,<} 0
STRUCT(k, w) ${=,!=} STRUCT(i, 'a')
${IFNULL,COALESCE,NULLIF,GREATEST,LEAST}(k, ${i,f,p})
${GREATEST,LEAST}(s, w, 'b')
${GREATEST,LEAST}(IEEE_DIVIDE(k, 0), 1)
COALESCE(d, '2000-01-01')
COALESCE(k, DIV(1, i))
IF(yes, ${k,f,p,NULL}, 1)
IF(k = 0, NULL, 1 / k)
IF(k > 0, k, ERROR('not positive'))
CASE k WHEN 1 THEN 'one' WHEN i THEN w END
CASE WHEN k > 2 THEN 1.5 WHEN yes THEN p ELSE 0 END
k != 0 AND 10 / k > 1
k = 0 OR 10 / k > 1
10 / k > 1 AND k != 0
IF(k != 0 AND 10 / k > 1, 'y', 'n')
IFERROR(DIV(10, k), -1)
${NULLIFERROR,ISERROR}(DIV(10, k))
w ${LIKE,NOT LIKE} ANY UNNEST(tags)
-- GoogleSQL refuses these.
n = '2'
s = 2
t > d
yes = 1
j = j
IF(yes, 1, 'a')
IF(k, 1, 2)
k ${=,!=,<,<=,>,>=,+,-,*,/} NULL
