using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using Newtonsoft.Json;
using Newtonsoft.Json.Linq;

static class Driver
{
    static void Main(string[] args)
    {
        var bci = new BcidClient(args[0], args[1], args.ElementAtOrDefault(2), args.ElementAtOrDefault(3));
        var seen = new List<JObject>();
        var refused = new List<JObject>();
        bci.OnRefused = refused.Add;
        JObject Await(Func<JObject, bool> wanted)
        {
            for (; !seen.Any(wanted); Thread.Sleep(5)) seen.AddRange(bci.Poll());
            var found = seen.First(wanted);
            return (bool?)found["ok"] != false ? found : new JObject { ["error"] = refused.First(wanted)["error"]["code"] };
        }
        while (Console.ReadLine() is string line)
        {
            var step = JObject.Parse(line);
            var commands = step["commands"].Cast<JObject>().ToList();
            foreach (var command in commands.Where(each => each["onset"] != null)) command["onset"] = bci.Now;
            var ids = commands.Select(bci.Send).ToList();
            if (step["timeout"] != null) { bci.Timeout = (double)step["timeout"]; break; }
            var outcomes = new JArray(ids.Select(id => Await(message => (int?)message["id"] == id)));
            if (step["event"] != null) outcomes.Add(Await(message => (string)message["type"] == (string)step["event"]));
            Console.WriteLine(outcomes.ToString(Formatting.None));
        }
        try { bci.Dispose(); } catch (TimeoutException error) { Console.Error.WriteLine(error.Message); Environment.Exit(1); }
    }
}
