function driver(bci)
  while true
    try, step = jsondecode(input('', 's')); catch, break; end
    commands = step.commands;
    if isstruct(commands), commands = num2cell(commands); end
    if isfield(step, 'timeout'), bci.timeout = step.timeout; end
    outcomes = {};
    for index = 1:numel(commands)
      command = commands{index};
      if isfield(command, 'onset'), command.onset = bci.daemon_time(time()); end
      try
        outcomes{end + 1} = bci.ask(command);
      catch failure
        if isfield(step, 'timeout'), bci.close(); rethrow(failure); end
        outcomes{end + 1} = struct('error', failure.identifier(6:end));
      end
    end
    if isfield(step, 'event')
      do event = bci.next_event(1); until ~isempty(event) && strcmp(event.type, step.event)
      outcomes{end + 1} = event;
    end
    disp(jsonencode(outcomes));
    fflush(stdout);
  end
  bci.close();
end
