-- A complete (with a result, if the lease has a key) or a release. The ledger already says so,
-- which makes it safe at any time: before its acquire, twice, or during a rebuild.
local remembered_ms, channel, now = ARGV[6], ARGV[7], tonumber(ARGV[8])
local released, result = ARGV[9] == '1', ARGV[10]
local erased = redis.call('EXISTS', ERASED) == 1

-- A call that was given up may still report that it ran. That word stands, in either order.
local before, outcome = redis.call('GET', ENDED), ''
if #charges > 0 then
  outcome = released and before ~= 'charged' and 'refunded' or 'charged'
end
redis.call('SET', ENDED, outcome, 'PX', remembered_ms)
if outcome == 'refunded' then
  refund_all()
elseif before == 'refunded' and not erased then
  charge_all(now)
end
redis.call('HDEL', HELD, id)
if has_key and redis.call('HEXISTS', KEY, 'result') == 0 then
  if result and erased then
    redis.call('DEL', KEY)
    redis.call('HSET', KEY, 'result', '', 'erased', '1')
  elseif result then
    redis.call('HSET', KEY, 'binding', binding, 'result', result)
    redis.call('HDEL', KEY, 'holder')
    wake_waiters(channel, KEY)
  elseif redis.call('HGET', KEY, 'holder') == id then
    redis.call('DEL', KEY)
    wake_waiters(channel, KEY)
  end
end
if redis.call('GET', LOCK) == id then
  redis.call('DEL', LOCK)
  wake_waiters(channel, LOCK)
end
