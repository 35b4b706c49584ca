classdef BcidClient < handle
  % A bcid client. MATLAB needs JeroMQ on its Java class path, and Octave its zeromq package.
  %
  %   bci = BcidClient('tcp://127.0.0.1:5555', 'tcp://127.0.0.1:5556', @GetSecs);
  %   reply = bci.ask(struct('type', 'trial', 'onset', bci.daemon_time(flip_time)));
  %   event = bci.next_event(0);    % [] if none waits
  %   bci.close();
  %
  % For a second PC, add the daemon's .key file and your .key_secret file as two more arguments.
  properties
    clock, offset, commands, updates
    context = [];
    n_sent = 0;
    timeout = 20;  % The seconds for which `ask` keeps trying.
  end

  properties (Access = private)
    own_name
    person = struct('profile', '', 'session', '', 'run', '');  % Of `session`, with the run that was seen with it.
    % By trial or selection: the session that had its id last, the one that had it first, and the one that asks.
    last_in, first_in, asked_in
  end

  methods
    function self = BcidClient(commands, updates, clock, server_file, client_file)
      keys = {};
      if nargin > 3
        read = @(file, kind) char(regexp(fileread(file), [kind '-key = "(.{40})"'], 'tokens', 'once'));
        keys = {read(server_file, 'public'), read(client_file, 'public'), read(client_file, 'secret')};
      end
      if ~exist('zmq_socket')
        self.context = javaMethod('context', 'org.zeromq.ZMQ', 1);
      end
      self.clock = clock;
      [~, self.own_name] = fileparts(tempname());  % MATLAB's random numbers are the same after each start.
      [self.last_in, self.first_in, self.asked_in] = deal(containers.Map(), containers.Map(), containers.Map());
      self.commands = self.connect(5, commands, keys);  % DEALER
      self.updates = self.connect(2, updates, keys);    % SUB
      self.synchronize();
      if isempty(self.next_event(5)), error('bcid:timeout', 'no events come from %s', updates); end
    end

    function synchronize(self)
      % Call it again between trials, as the clocks of two PCs drift apart.
      shortest = Inf;
      for probe = 1:32
        sent = self.clock();
        reply = self.ask(struct('type', 'clock'));
        trip = self.clock() - sent;
        if trip < shortest
          shortest = trip;
          self.offset = reply.time - sent - trip / 2;
        end
      end
    end

    function time = daemon_time(self, own_time)
      time = own_time + self.offset;
    end

    function reply = ask(self, command)
      % Sends the command until it is taken. A final refusal is the error bcid:CODE, and no answer is bcid:timeout.
      command = self.completed(command);
      frame = jsonencode(command);
      why = 'is it running, and are the keys right?';
      started = tic();
      while toc(started) < self.timeout
        if isempty(self.context)
          zmq_send(self.commands, frame);
        else
          self.commands.send(frame);
        end
        reply = self.reply_to(command.id);
        if isempty(reply), continue; end
        self.note_session(reply);
        if reply.ok && strcmp(command.type, 'session')
          self.person = struct('profile', reply.profile, 'session', reply.session, 'run', '');
        end
        if reply.ok, return; end
        why = reply.error.message;
        if ~any(strcmp(reply.error.code, {'not_ready', 'busy', 'storage'}))
          error(['bcid:' reply.error.code], '%s', why);
        end
        pause(0.2);
      end
      error('bcid:timeout', 'bcid did not acknowledge %s: %s', frame, why);
    end

    function event = next_event(self, seconds)
      event = [];
      if ~isempty(self.receive(self.updates, seconds))
        event = jsondecode(self.receive(self.updates, 1));
        self.note_session(event);
        if strcmp(event.type, 'status') && isfield(event, 'session'), self.follow_person(event); end
      end
    end

    function close(self)
      if isempty(self.context)
        zmq_close(self.commands); zmq_close(self.updates);
      else
        self.commands.close(); self.updates.close(); self.context.term();
      end
    end
  end

  methods (Access = private)
    function command = completed(self, command)
      % A trial gets a trial_id, a session a token and a label its session, so that sending twice does no harm.
      self.n_sent = self.n_sent + 1;
      command.id = self.n_sent;
      name = sprintf('%s-%d', self.own_name, self.n_sent);
      if strcmp(command.type, 'trial') && ~isfield(command, 'trial_id'), command.trial_id = name; end
      if strcmp(command.type, 'session') && ~isfield(command, 'token'), command.token = name; end
      is_personal = strcmp(command.type, 'trial') || isfield(command, 'start');
      if is_personal && ~isfield(command, 'profile') && ~isempty(self.person.profile)
        command.profile = self.person.profile;
      end
      target = self.target_of(command);
      if ~any(strcmp(command.type, {'label', 'skip', 'undo', 'discard', 'infer'})) || ~isKey(self.last_in, target)
        return
      end
      % An id that an earlier session had too could mean either, unless only the latest awaits an answer.
      meant = self.first_in(target);
      if isKey(self.asked_in, target), meant = self.asked_in(target); end
      if ~isfield(command, 'session') && strcmp(meant, self.last_in(target)), command.session = meant; end
      if isfield(command, 'session') && strcmp(command.session, meant)
        self.first_in(target) = meant;
        if isKey(self.asked_in, target), remove(self.asked_in, target); end
      end
    end

    function follow_person(self, status)
      % Trials name their person, as a restart may open another profile. A later session of the same run is meant.
      if strcmp(status.session, self.person.session)
        self.person.run = status.run;
      elseif strcmp(status.run, self.person.run)
        self.person.profile = '';
      end
    end

    function note_session(self, message)
      % So that a late label names its own session, and reaches the right person.
      target = self.target_of(message);
      if strcmp(target, 'none') || ~isfield(message, 'session'), return; end
      self.last_in(target) = message.session;
      if ~isKey(self.first_in, target), self.first_in(target) = message.session; end
      if isfield(message, 'type') && strcmp(message.type, 'label_request') && ~isKey(self.asked_in, target)
        self.asked_in(target) = message.session;
      end
    end

    function target = target_of(~, message)
      target = 'none';
      for key = {'selection_id', 'trial_id'}
        if isfield(message, key{1}) && ~isempty(message.(key{1}))
          target = [key{1} ':' num2str(message.(key{1}))];
        end
      end
    end

    function reply = reply_to(self, id)
      % [] after a second without one. Replies to earlier commands are passed over.
      while true
        reply = self.receive(self.commands, 1);
        if isempty(reply), return; end
        reply = jsondecode(reply);
        if ~isfield(reply, 'id') || isequal(reply.id, id), return; end
      end
    end

    function socket = connect(self, kind, address, keys)
      if isempty(self.context)
        socket = zmq_socket(kind);
        names = [ZMQ_CURVE_SERVERKEY, ZMQ_CURVE_PUBLICKEY, ZMQ_CURVE_SECRETKEY];
        for i = 1:numel(keys), zmq_setsockopt(socket, names(i), keys{i}); end
        if kind == 2, zmq_setsockopt(socket, ZMQ_SUBSCRIBE, ''); end
        zmq_connect(socket, address);
      else
        socket = self.context.socket(kind);
        socket.setLinger(0);
        names = {'setCurveServerKey', 'setCurvePublicKey', 'setCurveSecretKey'};
        for i = 1:numel(keys), javaMethod(names{i}, socket, int8(keys{i})); end
        if kind == 2
          for type = {'status', 'prediction', 'trial', 'label', 'selection', 'command', 'model', 'calibration', 'session'}
            socket.subscribe(int8(type{1}));  % An empty array would reach Java as null.
          end
        end
        socket.connect(address);
      end
    end

    function text = receive(self, socket, seconds)
      text = '';
      if ~isempty(self.context)
        socket.setReceiveTimeOut(round(1000 * seconds));
        text = char(socket.recvStr());
      elseif zmq_poll(socket, round(1000 * seconds))
        text = char(zmq_recv(socket, 2^20));
      end
    end
  end
end
