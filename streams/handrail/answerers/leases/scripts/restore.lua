-- Puts back a lease that the ledger shows as granted, unless it has ended since.
local lease, fence, expires_at, token = ARGV[6], ARGV[7], ARGV[8], ARGV[9]

if rebuilding(token) and redis.call('EXISTS', ENDED, ERASED) == 0 then
  local doubted_at = redis.call('GET', DOUBTED) or expires_at
  hold(lease, fence, whole(math.min(tonumber(expires_at), tonumber(doubted_at))))
end
