-- Exact sums of decimals that are written as text, with no sign and no exponent. Lua's numbers are
-- doubles, which hold 15 digits, so the text is worked through in pieces of 14.
local PIECE_DIGITS, PIECE_BASE = 14, 1e14

-- a + b, or with sign -1, a - b. It is nil where that would be below zero.
local function combine(a, sign, b)
  local a_whole, a_fraction = string.match(a, '^(%d+)%.?(%d*)$')
  local b_whole, b_fraction = string.match(b, '^(%d+)%.?(%d*)$')
  local scale = math.max(#a_fraction, #b_fraction)
  local count = math.ceil((math.max(#a_whole, #b_whole) + 1 + scale) / PIECE_DIGITS)
  local width = count * PIECE_DIGITS
  local function padded(integer, fraction)
    local zeros = string.rep('0', width - scale - #integer)
    return zeros .. integer .. fraction .. string.rep('0', scale - #fraction)
  end
  a, b = padded(a_whole, a_fraction), padded(b_whole, b_fraction)

  local pieces, carry = {}, 0
  for number = count, 1, -1 do
    local from, to = (number - 1) * PIECE_DIGITS + 1, number * PIECE_DIGITS
    local sum = tonumber(string.sub(a, from, to)) + sign * tonumber(string.sub(b, from, to)) + carry
    carry = math.floor(sum / PIECE_BASE)
    pieces[number] = string.format('%014.0f', sum - carry * PIECE_BASE)
  end
  if carry < 0 then
    return nil
  end

  local digits = table.concat(pieces)
  local integer = string.match(string.sub(digits, 1, width - scale), '[1-9]%d*') or '0'
  local fraction = string.match(string.sub(digits, width - scale + 1), '^%d*[1-9]')
  return fraction and integer .. '.' .. fraction or integer
end

local function add(a, b)
  return combine(a, 1, b)
end

local function subtract(a, b)
  return combine(a, -1, b)
end

