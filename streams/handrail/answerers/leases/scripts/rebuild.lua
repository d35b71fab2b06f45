-- The steps of a rebuild that concern the whole server. Each returns 1 for yes and 0 for no.
local step, token, claim_ms, fence = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

if step == 'trusted' then
  return trusted() and 1 or 0
end
if step == 'ready' then
  if not trusted() then
    return 0
  end
  -- This changes nothing, but fails as a grant would on a server that is full or read-only.
  redis.call('SET', STATE, '', 'NX')
  return 1
end
if step == 'force' or step == 'claim' and not rebuilding(token) then
  local rival = redis.call('GET', REBUILDER)
  local start = lifetime() .. ':'
  if step == 'claim' and (trusted() or rival and string.sub(rival, 1, #start) == start) then
    return 0
  end
  redis.call('SET', REBUILDER, start .. token, 'PX', claim_ms)
  redis.call('DEL', STATE)
  return 1
end
if not rebuilding(token) then
  return 0
end
if step == 'finish' then
  if tonumber(fence) > tonumber(redis.call('GET', FENCE) or 0) then
    redis.call('SET', FENCE, fence)
  end
  redis.call('SET', STATE, lifetime())
  redis.call('DEL', REBUILDER, UNRESOLVED)
elseif step == 'abandon' then
  redis.call('DEL', REBUILDER)
else
  redis.call('PEXPIRE', REBUILDER, claim_ms)
end
return 1
