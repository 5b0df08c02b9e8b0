import nofluke

arm = nofluke.assign(user.id, "concise-prompt", {"control": 50, "concise": 50})
reply = answer(question, system=PROMPTS[arm])
log({"user": user.id, "arm": arm, "resolved": reply.resolved, "cost": reply.cost})
