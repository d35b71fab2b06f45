-- Puts back a lease that the ledger shows as granted, unless it has ended since.
local id, binding, has_key, has_lock = ARGV[1], ARGV[2], ARGV[3] == '1', ARGV[4] == '1'
local lease, fence, expires_at, token = ARGV[5], ARGV[6], ARGV[7], ARGV[8]

if rebuilding(token) and redis.call('EXISTS', ENDED) == 0 then
  hold(id, lease, fence, expires_at, binding, has_key, has_lock)
end
