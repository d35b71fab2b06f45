-- The call has reported that its outcome is unknown, so its lease runs out now.
local remembered_ms, channel, now = ARGV[6], ARGV[7], ARGV[8]

-- For a rebuild that has yet to put the lease back.
redis.call('SET', DOUBTED, now, 'PX', remembered_ms)
local held = redis.call('HGET', HELD, id) or ''
local fence, expires_at, lease = string.match(held, '^(%d+) (%d+) (.*)$')
if fence and tonumber(now) < tonumber(expires_at) then
  redis.call('HSET', HELD, id, fence .. ' ' .. now .. ' ' .. lease)
  wake_waiters(channel, KEY)
  wake_waiters(channel, LOCK)
end
