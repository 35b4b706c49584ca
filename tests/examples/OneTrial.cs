using System;
using System.Linq;
using System.Threading;
using Newtonsoft.Json;

static class OneTrial
{
    static void Main(string[] args)
    {
        using (var bci = new BcidClient(args[0], args[1], args.ElementAtOrDefault(2), args.ElementAtOrDefault(3)))
        {
            var trial_id = Guid.NewGuid().ToString();
            var labelId = -1;
            bci.Send(new { type = "trial", trial_id, onset = bci.Now });
            while (labelId < 0 || bci.Unanswered > 0)
            {
                Thread.Sleep(16);
                foreach (var message in bci.Poll())
                {
                    var isPrediction = (string)message["type"] == "prediction" && (string)message["trial_id"] == trial_id;
                    if (isPrediction) labelId = bci.Send(new { type = "label", trial_id, label = "left" });
                    if (isPrediction || (int?)message["id"] == labelId) Console.WriteLine(message.ToString(Formatting.None));
                }
            }
        }
    }
}
