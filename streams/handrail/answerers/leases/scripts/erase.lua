-- What is left of one call of an erased session.
local now, channel, remembered_ms = tonumber(ARGV[6]), ARGV[7], ARGV[8]
local charged_at, locked_until = tonumber(ARGV[9]), tonumber(ARGV[10])

if has_key then
  redis.call('DEL', KEY)
  redis.call('HSET', KEY, 'result', '', 'erased', '1')
  wake_waiters(channel, KEY)
end
-- Nobody can report for the call or settle it, so its lock is free once its lease has run out.
if has_lock and now < locked_until then
  local kept_ms = whole(locked_until - now + SPARE_MS)
  redis.call('SET', LOCK, 'erased ' .. whole(locked_until), 'PX', kept_ms)
end
if #charges > 0 then
  redis.call('SET', ENDED, 'charged', 'PX', remembered_ms)
  charge_all(charged_at)
end
