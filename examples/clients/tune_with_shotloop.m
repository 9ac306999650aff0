function best = tune_with_shotloop(take_shot, port)
% Takes a run's shots from MATLAB R2020b or later, with no toolbox. UNTRIED in MATLAB.
%
%   best = tune_with_shotloop(@(values) my_cost(values.detuning, values.gradient), 5710)
%
% take_shot returns a cost, or NaN for a bad shot. The bytes are those of plain_tcp.mjs.

link = tcpclient("127.0.0.1", port, "Timeout", 30);
write(link, uint8([255, zeros(1, 8), 127, 3, 0, double('NULL'), zeros(1, 48)]));
read(link, 64, "uint8");
write(link, frame(4, [5, double('READY'), 11, double('Socket-Type'), 0, 0, 0, 3, double('REQ')]));
read_frame(link);

call(link, struct("command", "start"));
while true
    answer = call(link, struct("command", "ask"));
    if ~isempty(answer.shot)
        cost = take_shot(answer.values);
        call(link, struct("command", "tell", "shot", int64(answer.shot), "cost", cost));
    elseif strcmp(answer.state, "idle")
        best = answer.values;
        return
    else
        pause(0.02);
    end
end
end

function result = call(link, request)
write(link, [frame(1, []), frame(0, unicode2native(jsonencode(request), "UTF-8"))]);
read_frame(link);
reply = jsondecode(native2unicode(read_frame(link), "UTF-8"));
if ~reply.ok
    error("shotloop:refused", "%s", reply.error.message);
end
result = reply.result;
end

function bytes = frame(flags, body)
bytes = [uint8(flags + 2), fliplr(typecast(uint64(numel(body)), "uint8")), uint8(body)];
end

function body = read_frame(link)
flags = read(link, 1, "uint8");
digits = double(read(link, 1 + 7 * double(bitget(flags, 2)), "uint8"));
body = uint8([]);
if any(digits)
    body = read(link, polyval(digits, 256), "uint8");
end
end
