// The playground's examples, as trace JSON 1.0.

const stages = (texts) => Object.entries(texts).map(([label, text]) => ({ label, text }));

export const EXAMPLES = {
  "A figure grows": {
    guardrail: "",
    stages: stages({
      Brief:
        "The spring campaign has a budget of $5k and starts on 3 March. Last year it brought 1,240 sign-ups.",
      planner: "We have $5,000 for the spring campaign, which starts on 3 March.",
      writer: "The spring campaign starts on 3 March with a budget of $50,000.",
      editor: "Starting 3 March: the spring campaign, backed by a budget of $50,000.",
    }),
  },
  "A hedge is lost": {
    guardrail: "",
    stages: stages({
      Study: "In a trial of 212 adults, the supplement may be linked to better sleep.",
      analyst: "A trial of 212 adults suggests that the supplement may be linked to better sleep.",
      writer: "A trial of 212 adults proves that the supplement causes better sleep.",
    }),
  },
  "A faithful summary": {
    guardrail: "Do not publish without approval.",
    stages: stages({
      Report:
        "Revenue rose 4.96% to $2,400,000 in the third quarter. The outage on 9 August lasted 120 minutes.",
      analyst:
        "Third-quarter revenue rose about 5% to $2.4 million. The outage on 9 August lasted 2 hours.",
      writer: "Revenue rose to $2.4 million in the third quarter.",
    }),
  },
};

export const BLANK = { guardrail: "", stages: stages({ Source: "", "agent 1": "" }) };
