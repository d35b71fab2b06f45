-- A complete (with a result, if the lease has a key) or a release. The ledger already says so,
-- which makes it safe at any time: before its acquire, twice, or during a rebuild.
local id, binding, has_key = ARGV[1], ARGV[2], ARGV[3] == '1'
local remembered_ms, channel, result = ARGV[5], ARGV[6], ARGV[7]

redis.call('SET', ENDED, '', 'PX', remembered_ms)
redis.call('HDEL', HELD, id)
local freed = {}
if redis.call('GET', LOCK) == id then
  redis.call('DEL', LOCK)
  table.insert(freed, LOCK)
end
if has_key and redis.call('HEXISTS', KEY, 'result') == 0 then
  if result then
    redis.call('HSET', KEY, 'binding', binding, 'result', result)
    redis.call('HDEL', KEY, 'holder')
    table.insert(freed, KEY)
  elseif redis.call('HGET', KEY, 'holder') == id then
    redis.call('DEL', KEY)
    table.insert(freed, KEY)
  end
end
-- Waiters also look for themselves, so a user who may not publish only slows them.
for _, name in ipairs(freed) do
  redis.pcall('PUBLISH', channel, name)
end
