-- An account's summary has its `per` in the clear. It goes, unless another session's charge has
-- put it there since. A charge soon after may be this session's own, dated by another clock.
local erased_at = tonumber(ARGV[6])

for _, charge in ipairs(charges) do
  if redis.call('EXISTS', charge.account) == 1 then
    local summary = read_summary(charge.account)
    if tonumber(summary.time) <= erased_at + SPARE_MS then
      summary.about = charge.about
      write_summary(charge.account, summary)
    end
  end
end
