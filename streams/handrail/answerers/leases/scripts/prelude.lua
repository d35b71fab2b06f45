-- Comes before each script. docs/redis.md describes what these keys hold.
local STATE, REBUILDER, UNRESOLVED, FENCE, HELD, BUDGETS = unpack(KEYS)
local KEY, LOCK, ENDED, DOUBTED, ERASED = unpack(KEYS, 7, 11)
-- The rest are the accounts of the lease's charges.
local FIXED_KEYS = 11

-- Changes whenever the server may have lost a write: with a restart, a failover or an eviction.
-- It is read inside each script, so nothing can be granted between a loss and its discovery.
local function lifetime()
  local run = string.match(redis.call('INFO', 'server'), 'run_id:(%w+)')
  -- A primary that was a replica for a while keeps its run_id, but not its history.
  local history = string.match(redis.call('INFO', 'replication'), 'master_replid:(%w+)')
  local evicted = string.match(redis.call('INFO', 'stats'), 'evicted_keys:(%d+)')
  assert(run and history and evicted, 'INFO must give run_id, master_replid and evicted_keys')
  return run .. ':' .. history .. ':' .. evicted
end

local function trusted()
  return redis.call('GET', STATE) == lifetime()
end

-- A claim names the lifetime in which it was made, so a second loss voids a rebuild under way.
local function rebuilding(token)
  return redis.call('GET', REBUILDER) == lifetime() .. ':' .. token
end

-- Left to itself, Lua writes a large number with an exponent.
local function whole(number)
  return string.format('%.0f', number)
end

