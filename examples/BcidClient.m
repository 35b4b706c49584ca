classdef BcidClient < handle
  % A bcid client. MATLAB needs JeroMQ on its Java class path, and Octave its zeromq package.
  %
  %   bci = BcidClient('tcp://127.0.0.1:5555', 'tcp://127.0.0.1:5556', @GetSecs);
  %   reply = bci.ask(struct('type', 'trial', 'trial_id', 't1', 'onset', bci.daemon_time(flip_time)));
  %   event = bci.next_event(0);    % [] if none waits
  %   bci.close();
  %
  % For a second PC, add the daemon's .key file and your .key_secret file as two more arguments.
  properties
    clock, offset, commands, updates
    context = [];
    n_sent = 0;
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
      % Waits for the reply, and sends the command again each second.
      self.n_sent = self.n_sent + 1;
      command.id = self.n_sent;
      for attempt = 1:10
        if isempty(self.context)
          zmq_send(self.commands, jsonencode(command));
        else
          self.commands.send(jsonencode(command));
        end
        while true
          text = self.receive(self.commands, 1);
          if isempty(text), break; end
          reply = jsondecode(text);
          if isfield(reply, 'id') && reply.id ~= command.id, continue; end
          if ~reply.ok, error(['bcid:' reply.error.code], '%s', reply.error.message); end
          return
        end
      end
      error('bcid:timeout', 'no bcid answers; is it running, and are the keys right?');
    end

    function event = next_event(self, seconds)
      event = [];
      if ~isempty(self.receive(self.updates, seconds))
        event = jsondecode(self.receive(self.updates, 1));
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
