-- A look-up or an acquire. Only the last four lines take anything.
local lease, looking, now, expires_at = ARGV[6], ARGV[7] == '1', tonumber(ARGV[8]), ARGV[9]

local stored = redis.call('HMGET', KEY, 'binding', 'holder', 'result', 'erased')
local bound, user, result, erased = unpack(stored)
if erased then
  return {'erased'}
end
-- A server that has lost writes may have lost an erasure, so it gives no result either.
local rebuilt = trusted()
if result and rebuilt then
  return bound == binding and {'completed', result} or {'conflict'}
end
if redis.call('EXISTS', ENDED, ERASED) > 0 then
  return {'ended'}
end
if not rebuilt then
  return {redis.call('SISMEMBER', UNRESOLVED, id) == 1 and 'unresolved' or 'untrusted'}
end
local own = not looking and redis.call('HGET', HELD, id)
if own then
  return {'granted', own}
end
if user and bound ~= binding then
  return {'conflict'}
end

local holders = {key = user, lock = not looking and redis.call('GET', LOCK)}
local busy, soonest = {}, math.huge
for _, resource in ipairs({'key', 'lock'}) do
  local holder = holders[resource]
  if holder then
    local erased_until = string.match(holder, '^erased (%d+)')
    local held = not erased_until and redis.call('HGET', HELD, holder)
    local ends = tonumber(erased_until or string.match(held, '^%d+ (%d+)'))
    if ends > now then
      table.insert(busy, resource)
      soonest = math.min(soonest, ends)
    elseif held then
      return {'in_doubt', held}
    end
  end
end
if #busy > 0 then
  return {'busy', busy, soonest}
end
local refusal = budget_refusal(now)
if refusal or looking then
  return refusal or {'free'}
end

local fence = whole(redis.call('INCR', FENCE))
charge_all(now)
hold(lease, fence, expires_at)
return {'granted', redis.call('HGET', HELD, id)}
