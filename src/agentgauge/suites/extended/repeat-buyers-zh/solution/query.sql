-- The query behind answer.txt.
WITH RECURSIVE owner (account, person) AS (
    SELECT id, id FROM users WHERE merged_into IS NULL AND is_test IS NOT 1
    UNION ALL
    SELECT id, person FROM users JOIN owner ON merged_into = account
)
SELECT COUNT(*) FROM (
    SELECT person FROM orders JOIN owner ON account = user_id
    WHERE strftime('%Y-%m', paid_at, '+8 hours') = '2024-03'
      AND amount_fen > (SELECT TOTAL(round(amount_yuan * 100)) FROM refunds WHERE order_id = id AND state = '成功')
    GROUP BY person
    HAVING COUNT(DISTINCT date(paid_at, '+8 hours')) >= 2
);
