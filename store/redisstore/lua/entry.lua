-- The stored form of an entry, which is a holder if its token is not 0:
--
--   id token joined expires keep state place mode limit channel \n owner
--
-- The state is active, revoked or released. Waiters stand in order of place. The
-- client writes the rest, from the mode on, and calls it the description.

local FORMAT = '1'

local function unreadable(key, version)
  local newer = (tonumber(version) or 0) > tonumber(FORMAT)
  error(newer and 'HOLDFAST-NEWER' or 'HOLDFAST-DAMAGED ' .. key, 0)
end

local function decode(text, key)
  local id, given, joined, expires, keep, state, place, description, mode, limit, channel, owner =
    string.match(text, '^(%w+) (%d+) (%d+) (%d+) (%d+) (%a+) (%d+) ((%S+) (%d+) ([^\n]*)\n())')
  if not id then unreadable(key) end
  owner = sub(text, owner)
  return {
    text = text, id = id, token = given, joined = joined, expires = tonumber(expires),
    keep = tonumber(keep), state = state, place = place, description = description,
    mode = mode, limit = limit, channel = channel, owner = owner,
  }
end

local function encode(e)
  return e.id .. ' ' .. e.token .. ' ' .. e.joined .. ' ' .. digits(e.expires) .. ' ' ..
    (e.keep == 0 and '0' or digits(e.keep)) .. ' ' .. e.state .. ' ' .. e.place .. ' ' .. e.description .. e.owner
end

local function ends(e) return e.expires > e.keep and e.expires or e.keep end

local function counts(e) return e.mode == 'counted' or e.mode == 'mixed' end

local function can_share(e) return e.mode == 'shared' or counts(e) end

-- It accepts nil, for an entry that was not found.
local function standing(e)
  if not e or e.state == 'released' then return 'gone' end
  if e.state ~= 'active' then return 'revoked' end
  return e.token == '0' and 'waiting' or 'holding'
end

local function after(milliseconds) return now + milliseconds * 1000 end

local function milliseconds_until(time) return math.ceil((time - now) / 1000) end
