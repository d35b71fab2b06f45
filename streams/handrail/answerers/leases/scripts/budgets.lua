-- An account is one sorted set, so that it is lost whole or not at all. Each charge is a member,
-- "ID AMOUNT", scored by its time. One more member, scored -1, is the summary: "TOTAL TIME ABOUT",
-- where TIME is the newest charge's, and ABOUT is JSON for `handrail leases list`.
-- A charge leaves the total once, so a check costs the same however many the window holds.
local DROPPED_AT_ONCE = 500
-- An idle account outlives its window by this much, in case a worker's clock is behind.
local SPARE_MS = 3600 * 1000

local function read_summary(account)
  local stored = redis.call('ZRANGEBYSCORE', account, -1, -1)[1]
  local total, time, about = string.match(stored or '0 0 {}', '^(%S+) (%d+) (.*)$')
  return {stored = stored, total = total, time = time, about = about}
end

local function write_summary(account, summary)
  local text = summary.total .. ' ' .. summary.time .. ' ' .. summary.about
  -- In this order the set is never empty, which would delete it and its time to live.
  if redis.call('ZADD', account, -1, text) == 1 and summary.stored then
    redis.call('ZREM', account, summary.stored)
  end
end

local function remove(account, summary, members)
  redis.call('ZREM', account, unpack(members))
  for _, member in ipairs(members) do
    summary.total = subtract(summary.total, string.match(member, ' (.*)$'))
  end
  write_summary(account, summary)
end

-- The account's total now, or nil if more old charges are left to drop than one script should.
local function used(charge, now)
  local account, start = charge.account, whole(now - charge.window_ms)
  local summary = read_summary(account)
  local old = redis.call('ZRANGEBYSCORE', account, 0, start, 'LIMIT', 0, DROPPED_AT_ONCE)
  if #old > 0 then
    remove(account, summary, old)
  end
  return #old < DROPPED_AT_ONCE and summary.total or nil
end

local function budget_refusal(now)
  for number, charge in ipairs(charges) do
    local total = used(charge, now)
    if not total then
      return {'again'}
    end
    if not charge.approved and not subtract(charge.limit, add(total, charge.amount)) then
      return {'over_budget', number, total}
    end
  end
end

local function charge_all(time)
  for _, charge in ipairs(charges) do
    local account, summary = charge.account, read_summary(charge.account)
    if redis.call('ZADD', account, whole(time), charge.member) == 1 then
      summary.total = add(summary.total, charge.amount)
    end
    if time >= tonumber(summary.time) then
      summary.time, summary.about = whole(time), charge.about
      redis.call('ZADD', BUDGETS, whole(time + charge.window_ms), account)
    end
    write_summary(account, summary)
    if redis.call('PTTL', account) < charge.window_ms + SPARE_MS then
      redis.call('PEXPIRE', account, whole(charge.window_ms + SPARE_MS))
    end
  end
  if #charges > 0 then
    local idle = redis.call('ZRANGEBYSCORE', BUDGETS, 0, whole(time), 'LIMIT', 0, DROPPED_AT_ONCE)
    if #idle > 0 then
      redis.call('ZREM', BUDGETS, unpack(idle))
    end
  end
end

local function refund_all()
  for _, charge in ipairs(charges) do
    local account = charge.account
    -- EXISTS comes first for a user with no right to sorted sets, who has never been charged.
    if redis.call('EXISTS', account) == 1 and redis.call('ZSCORE', account, charge.member) then
      remove(account, read_summary(account), {charge.member})
    end
  end
end

