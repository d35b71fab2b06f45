-- Puts back the charges of a lease that the ledger shows as granted, unless they were returned.
if redis.call('GET', ENDED) ~= 'refunded' then
  charge_all(tonumber(ARGV[6]))
end
