-- Comes before each script that is about one lease. Its own arguments start at ARGV[6].
local id, binding, has_key, has_lock = ARGV[1], ARGV[2], ARGV[3] == '1', ARGV[4] == '1'
local charges = cjson.decode(ARGV[5])
for number, charge in ipairs(charges) do
  charge.account, charge.member = KEYS[FIXED_KEYS + number], id .. ' ' .. charge.amount
end

local function hold(lease, fence, expires_at)
  redis.call('HSET', HELD, id, fence .. ' ' .. expires_at .. ' ' .. lease)
  if has_key and redis.call('HEXISTS', KEY, 'result') == 0 then
    redis.call('HSET', KEY, 'binding', binding, 'holder', id)
  end
  if has_lock then
    redis.call('SET', LOCK, id)
  end
end

-- Waiters also look for themselves, so a user who may not publish only slows them.
local function wake_waiters(channel, name)
  redis.pcall('PUBLISH', channel, name)
end

