// A bcid client for Unity. It needs NetMQ 4.0.1.13 or later, and Newtonsoft.Json.
//
//   Start:      bci = new BcidClient("tcp://127.0.0.1:5555", "tcp://127.0.0.1:5556");
//   at a cue:   bci.Send(new { type = "trial", trial_id = "t1", onset = bci.Now });
//   Update:     foreach (var message in bci.Poll()) { ... }
//   OnDestroy:  bci.Dispose();
//
// For a second PC, add the daemon's .key file and your .key_secret file. Only the constructor and Synchronize wait.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Text.RegularExpressions;
using NetMQ;
using NetMQ.Sockets;
using Newtonsoft.Json.Linq;

public sealed class BcidClient : IDisposable
{
    readonly DealerSocket commands;
    readonly SubscriberSocket events;
    readonly Stopwatch clock = Stopwatch.StartNew();
    readonly SortedDictionary<int, string> unanswered = new SortedDictionary<int, string>();
    readonly List<JObject> arrived = new List<JObject>();
    double offset, nextRetry;
    int lastId;

    public BcidClient(string commandAddress, string eventAddress, string serverFile = null, string clientFile = null)
    {
        AsyncIO.ForceDotNet.Force();
        commands = Connect(new DealerSocket(), commandAddress, serverFile, clientFile);
        events = Connect(new SubscriberSocket(), eventAddress, serverFile, clientFile);
        events.SubscribeToAnyTopic();
        try { Synchronize(); } catch { Dispose(); throw; }
    }

    // The present, on the daemon's clock.
    public double Now => clock.Elapsed.TotalSeconds + offset;

    // Wait for this to reach 0 before Dispose, so that no label is lost.
    public int Unanswered => unanswered.Count;

    // Call it again between trials, as the clocks of two PCs drift apart.
    public void Synchronize()
    {
        var shortest = double.MaxValue;
        for (var probe = 0; probe < 32; probe++)
        {
            var id = ++lastId;
            var sent = clock.Elapsed.TotalSeconds;
            commands.TrySendFrame("{\"type\": \"clock\", \"id\": " + id + "}");
            JObject reply;
            do reply = Receive(5) ?? throw new TimeoutException("no bcid answers; is it running, and are the keys right?");
            while ((int?)reply["id"] != id);
            var trip = clock.Elapsed.TotalSeconds - sent;
            if (trip < shortest) { shortest = trip; offset = (double)reply["time"] - sent - trip / 2; }
        }
    }

    // Gives the id that the reply will carry. Poll sends the command again until that comes.
    public int Send(object command)
    {
        var body = JObject.FromObject(command);
        body["id"] = ++lastId;
        if (unanswered.Count == 0) nextRetry = clock.Elapsed.TotalSeconds + 1;
        commands.TrySendFrame(unanswered[lastId] = body.ToString());
        return lastId;
    }

    // The replies (which have "ok") and events that have arrived.
    public JObject[] Poll()
    {
        while (Receive(0) != null) { }
        while (events.TrySkipFrame()) arrived.Add(JObject.Parse(events.ReceiveFrameString()));
        if (clock.Elapsed.TotalSeconds > nextRetry)
        {
            foreach (var frame in unanswered.Values) commands.TrySendFrame(frame);
            nextRetry = clock.Elapsed.TotalSeconds + 1;
        }
        var messages = arrived.ToArray();
        arrived.Clear();
        return messages;
    }

    public void Dispose()
    {
        commands.Dispose();
        events.Dispose();
        NetMQConfig.Cleanup(false);  // Else the Unity editor hangs at the next play.
    }

    JObject Receive(double seconds)
    {
        if (!commands.TryReceiveFrameString(TimeSpan.FromSeconds(seconds), out var frame)) return null;
        var reply = JObject.Parse(frame);
        if (reply["id"] == null || unanswered.Remove((int)reply["id"])) arrived.Add(reply);
        return reply;
    }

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
