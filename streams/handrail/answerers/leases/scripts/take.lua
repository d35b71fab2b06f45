-- A look-up or an acquire. Only the last three lines write.
local id, binding, has_key, has_lock = ARGV[1], ARGV[2], ARGV[3] == '1', ARGV[4] == '1'
local lease, looking, now, expires_at = ARGV[5], ARGV[6] == '1', tonumber(ARGV[7]), ARGV[8]

local bound, user, result = unpack(redis.call('HMGET', KEY, 'binding', 'holder', 'result'))
-- A result is for ever, so it is true even of a server that has lost other things.
if result then
  return bound == binding and {'completed', result} or {'conflict'}
end
if redis.call('EXISTS', ENDED) == 1 then
  return {'ended'}
end
if not trusted() then
  return {redis.call('SISMEMBER', UNRESOLVED, id) == 1 and 'unresolved' or 'untrusted'}
end
local own = not looking and redis.call('HGET', HELD, id)
if own then
  return {'granted', own}
end
if user and bound ~= binding then
  return {'conflict'}
end

local holders = {[KEY] = user, [LOCK] = not looking and redis.call('GET', LOCK)}
local busy, soonest
for _, name in ipairs({KEY, LOCK}) do
  if holders[name] then
    local held = redis.call('HGET', HELD, holders[name])
    local ends = tonumber(string.match(held, '^%d+ (%d+)'))
    if ends <= now then
      return {'in_doubt', held}
    end
    busy, soonest = busy or name, math.min(soonest or ends, ends)
  end
end
if busy then
  return {'busy', busy, soonest}
end
if looking then
  return {'free'}
end

local fence = string.format('%d', redis.call('INCR', FENCE))
hold(id, lease, fence, expires_at, binding, has_key, has_lock)
return {'granted', redis.call('HGET', HELD, id)}
