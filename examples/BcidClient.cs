// A bcid client for Unity. It needs NetMQ 4.0.1.13 or later, and Newtonsoft.Json.
//
//   Start:      bci = new BcidClient("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556");
//               bci.OnRefused = reply => Debug.LogError(reply);
//   at a cue:   bci.Send(new { type = "trial", onset = bci.Now });
//   Update:     foreach (var message in bci.Poll()) { ... }
//   OnDestroy:  bci.Dispose();
//
// For a second PC, add the daemon's .key file and your .key_secret file.
// Only the constructor, Synchronize and Dispose wait.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;
using NetMQ;
using NetMQ.Sockets;
using Newtonsoft.Json;
using Newtonsoft.Json.Linq;

public sealed class BcidClient : IDisposable
{
    const double RetrySeconds = 1;
    static readonly string[] RetriedErrors = { "not_ready", "busy", "storage" };
    static readonly string[] Announcing = { "trial", "selection" };
    static readonly string[] Labelling = { "label", "skip", "undo", "discard", "infer" };

    sealed class Outgoing
    {
        public JObject Body;
        public string Kind, Queue;
        public double Due;
    }

    readonly DealerSocket commands;
    readonly SubscriberSocket events;
    readonly Stopwatch clock = Stopwatch.StartNew();
    readonly SortedDictionary<int, Outgoing> unanswered = new SortedDictionary<int, Outgoing>();
    readonly List<JObject> arrived = new List<JObject>();
    // By trial or selection: the session that had its id last, the one that had it first, and the one that asks.
    readonly Dictionary<string, string> lastIn = new Dictionary<string, string>();
    readonly Dictionary<string, string> firstIn = new Dictionary<string, string>();
    readonly Dictionary<string, string> askedIn = new Dictionary<string, string>();
    // The profile that "session" opened, its session, and the run that was seen with it.
    (string Profile, string Session, string Run) person;
    double offset;
    int lastId;
    bool isDisposed;

    public BcidClient(string commandAddress, string eventAddress, string serverFile = null, string clientFile = null)
    {
        AsyncIO.ForceDotNet.Force();
        commands = Connect(new DealerSocket(), commandAddress, serverFile, clientFile);
        events = Connect(new SubscriberSocket(), eventAddress, serverFile, clientFile);
        events.SubscribeToAnyTopic();
        try { Synchronize(); } catch { Dispose(); throw; }
    }

    // Gets each final refusal, with the "command" that it answers. Poll returns it too.
    public Action<JObject> OnRefused = reply => Console.Error.WriteLine("bcid refused: " + reply.ToString(Formatting.None));

    // The seconds that Dispose waits for what is unanswered.
    public double Timeout = 5;

    // The present, on the daemon's clock.
    public double Now => Elapsed + offset;

    public int Unanswered => unanswered.Count;

    double Elapsed => clock.Elapsed.TotalSeconds;

    // Call it again between trials, as the clocks of two PCs drift apart.
    public void Synchronize()
    {
        var shortest = double.MaxValue;
        for (var probe = 0; probe < 32; probe++)
        {
            var id = ++lastId;
            var sent = Elapsed;
            commands.TrySendFrame("{\"type\": \"clock\", \"id\": " + id + "}");
            JObject reply;
            do reply = Receive(5) ?? throw new TimeoutException("no bcid answers; is it running, and are the keys right?");
            while ((int?)reply["id"] != id);
            var trip = Elapsed - sent;
            if (reply["time"] != null && trip < shortest) { shortest = trip; offset = (double)reply["time"] - sent - trip / 2; }
        }
    }

    // Gives the id that the reply will carry. Poll sends the command again until it is taken or finally refused.
    // A trial gets a trial_id, a session a token and a label its session, so that sending twice does no harm.
    public int Send(object command)
    {
        var body = JObject.FromObject(command);
        foreach (var unset in body.Properties().Where(field => field.Value.Type == JTokenType.Null).ToList()) unset.Remove();
        var kind = (string)body["type"];
        var ownName = kind == "trial" ? "trial_id" : kind == "session" ? "token" : null;
        if (ownName != null && body[ownName] == null) body[ownName] = Guid.NewGuid().ToString("N");
        if (kind == "session") person = ((string)body["profile"], null, null);
        if ((kind == "trial" || body["start"] != null) && body["profile"] == null && person.Profile != null) body["profile"] = person.Profile;
        body["id"] = ++lastId;
        if (Encoding.UTF8.GetByteCount(body.ToString(Formatting.None)) > 64 * 1024)
            throw new ArgumentException("too_large: a command may have at most 64 KiB");
        var queue = kind == "session" || kind == "mode" ? "session" : null;
        if (Announcing.Contains(kind) || Labelling.Contains(kind)) queue = Target(body);
        if (Announcing.Contains(kind)) lastIn.Remove(queue);
        if (Labelling.Contains(kind)) NameSession(body);
        unanswered[lastId] = new Outgoing { Body = body, Kind = kind, Queue = queue };
        SendDue();
        return lastId;
    }

    // The replies (which have "ok") and events that have arrived.
    public JObject[] Poll()
    {
        while (Receive(0) != null) { }
        while (events.TrySkipFrame())
        {
            var message = Parse(events.ReceiveFrameString());
            NoteSession(message);
            if ((string)message["type"] == "status" && message["session"] != null) FollowPerson(message);
            arrived.Add(message);
        }
        SendDue();
        var messages = arrived.ToArray();
        arrived.Clear();
        return messages;
    }

    // Throws rather than lose a label in silence.
    public void Dispose()
    {
        if (isDisposed) return;
        isDisposed = true;
        try
        {
            for (var deadline = Elapsed + Timeout; unanswered.Count > 0 && Elapsed < deadline; Receive(0.02)) SendDue();
        }
        finally
        {
            commands.Dispose();
            events.Dispose();
            NetMQConfig.Cleanup(false);  // Else the Unity editor hangs at the next play.
        }
        var lost = unanswered.Values.Where(each => Labelling.Contains(each.Kind) || each.Body["label"] != null);
        if (lost.Any())
            throw new TimeoutException("bcid did not acknowledge " + new JArray(lost.Select(each => each.Body)).ToString(Formatting.None));
    }

    // One at a time for each trial, or a label that is sent again could overtake its own undo.
    void SendDue()
    {
        var taken = new HashSet<string>();
        foreach (var outgoing in unanswered.Values)
        {
            if ((outgoing.Queue != null && !taken.Add(outgoing.Queue)) || outgoing.Due > Elapsed) continue;
            if (!commands.TrySendFrame(outgoing.Body.ToString(Formatting.None))) return;
            outgoing.Due = Elapsed + RetrySeconds;
        }
    }

    JObject Receive(double seconds)
    {
        if (!commands.TryReceiveFrameString(TimeSpan.FromSeconds(seconds), out var frame)) return null;
        var reply = Parse(frame);
        Outgoing outgoing = null;
        if (reply["id"] != null && !unanswered.TryGetValue((int)reply["id"], out outgoing)) return reply;
        var isOk = (bool)reply["ok"];
        if (outgoing != null && !isOk && RetriedErrors.Contains((string)reply["error"]["code"]))
        {
            outgoing.Due = Elapsed + RetrySeconds / 5;
            return reply;
        }
        if (outgoing != null) unanswered.Remove((int)reply["id"]);
        NoteSession(reply);
        if (isOk && outgoing?.Kind == "session") person = ((string)reply["profile"], (string)reply["session"], null);
        if (isOk && outgoing != null && Announcing.Contains(outgoing.Kind))
            foreach (var next in unanswered.Values.Where(each => each.Queue == outgoing.Queue).TakeWhile(each => Labelling.Contains(each.Kind)))
                if (next.Body["session"] == null) next.Body["session"] = reply["session"];
        arrived.Add(reply);
        if (isOk) return reply;
        reply["command"] = outgoing?.Body;
        OnRefused?.Invoke(reply);
        return reply;
    }

    // Trials name their person, as a restart may open another profile. A later session of the same run is meant.
    void FollowPerson(JObject status)
    {
        if ((string)status["session"] == person.Session) person.Run = (string)status["run"];
        else if ((string)status["run"] == person.Run) person = (null, null, null);
    }

    // So that a late label names its own session, and reaches the right person.
    void NoteSession(JObject message)
    {
        string target = Target(message), session = (string)message["session"];
        if (target == "" || session == null) return;
        lastIn[target] = session;
        if (!firstIn.ContainsKey(target)) firstIn[target] = session;
        if ((string)message["type"] == "label_request" && !askedIn.ContainsKey(target)) askedIn[target] = session;
    }

    // An id that an earlier session had too could mean either, unless only the latest awaits an answer.
    void NameSession(JObject body)
    {
        var target = Target(body);
        askedIn.TryGetValue(target, out var asking);
        if (lastIn.TryGetValue(target, out var session) && session == (asking ?? firstIn[target]))
            body["session"] = firstIn[target] = (string)body["session"] ?? session;
        if (asking != null && asking == (string)body["session"]) askedIn.Remove(target);
    }

    static string Target(JObject message) =>
        new[] { "trial_id", "selection_id" }.Where(key => message[key] != null).Select(key => key + ":" + message[key]).FirstOrDefault() ?? "";

    // JObject.Parse would turn an id that looks like a date into one.
    static JObject Parse(string frame) =>
        JObject.Load(new JsonTextReader(new StringReader(frame)) { DateParseHandling = DateParseHandling.None });

    static T Connect<T>(T socket, string address, string serverFile, string clientFile) where T : NetMQSocket
    {
        socket.Options.Linger = TimeSpan.Zero;
        if (serverFile != null)
        {
            socket.Options.CurveServerKey = NetMQCertificate.FromPublicKey(Key(serverFile, "public")).PublicKey;
            socket.Options.CurveCertificate = new NetMQCertificate(Key(clientFile, "secret"), Key(clientFile, "public"));
        }
        socket.Connect(address);
        return socket;
    }

    static string Key(string file, string kind) =>
        Regex.Match(File.ReadAllText(file), kind + "-key = \"(.{40})\"").Groups[1].Value;
}
