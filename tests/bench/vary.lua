-- A wrk script that posts the file named by the first argument. Each request replaces the
-- placeholder with a unique word, so that it misses the caches.
local PLACEHOLDER = "~~~~~~~~"
local prefix, suffix
local request_count = 0

function init(args)
  local body = assert(io.open(args[1], "rb")):read("*a")
  local template = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  local offset = template:find(PLACEHOLDER, 1, true)
  prefix = template:sub(1, offset - 1)
  suffix = template:sub(offset + #PLACEHOLDER)
  request_count = os.time() % 1000 * 1000000
end

function request()
  request_count = request_count + 1
  local word = ""
  local quotient = request_count
  for _ = 1, #PLACEHOLDER do
    word = word .. string.char(97 + quotient % 26)
    quotient = math.floor(quotient / 26)
  end
  return prefix .. word .. suffix
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests":%d,"duration_us":%d,"median_us":%d,"errors":%d}',
    summary.requests, summary.duration, latency:percentile(50),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
