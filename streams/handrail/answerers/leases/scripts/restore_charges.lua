-- Puts back the charges of a lease that the ledger shows as granted, unless they were returned.
-- An erased session's charges are put back from its erasure entry.
if redis.call('GET', ENDED) ~= 'refunded' and redis.call('EXISTS', ERASED) == 0 then
  charge_all(tonumber(ARGV[6]))
end
