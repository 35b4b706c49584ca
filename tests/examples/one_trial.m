function one_trial(bci)
  reply = bci.ask(struct('type', 'trial', 'trial_id', tempname(), 'onset', bci.daemon_time(time())));
  event = [];
  while ~(isfield(event, 'trial_id') && strcmp(event.trial_id, reply.trial_id))
    event = bci.next_event(0.1);
  end
  disp(jsonencode(event));
  disp(jsonencode(bci.ask(struct('type', 'label', 'trial_id', reply.trial_id, 'label', 'left'))));
  bci.close();
end
