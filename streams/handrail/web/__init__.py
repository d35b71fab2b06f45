"""The HTTP API, the review console and the webhook. Needs the extra `web`."""

from handrail.web.api_keys import ApiKeys
from handrail.web.app import make_app
from handrail.web.stored_ledger import Checkpoints
from handrail.web.webhook import Webhook

__all__ = ["ApiKeys", "Checkpoints", "Webhook", "make_app"]
