"""The app that a site's SuperNode runs."""

import logging

from flwr.app import ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.app import Error as FlowerError
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

from sealnet.errors import Error, NotConfigured
from sealnet.flower._messages import ARRAYS, CONFIG, METRICS, ROWS, sealed_file, to_arrays
from sealnet.flower._site import SETTINGS_FILE, Site

FOLDER_SETTING = "sealnet-site"

_log = logging.getLogger("flwr")


def _contribute(message: Message, context: Context) -> RecordDict:
    folder = context.node_config.get(FOLDER_SETTING)
    if not isinstance(folder, str):
        advice = f"""--node-config '{FOLDER_SETTING}="FOLDER"', which holds {SETTINGS_FILE}"""
        raise NotConfigured(f"start the SuperNode with {advice}", "not_configured", FOLDER_SETTING)
    asked = message.content.config_records.get(CONFIG, ConfigRecord())
    site = Site(folder)
    with site.client:
        contribution, rows = site.contribute(sealed_file(message), asked)
    return RecordDict({ARRAYS: to_arrays(contribution), METRICS: MetricRecord({ROWS: rows})})


def _train(message: Message, context: Context) -> Message:
    try:
        return Message(_contribute(message, context), reply_to=message)
    except Exception as error:
        # Flower would send the text, which may name the site's files and hosts. The server gets the code.
        _log.error("No contribution: %s", error, exc_info=not isinstance(error, Error))
        code = error.code if isinstance(error, Error) else ""
        failure = FlowerError(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, code or "site_failed")
        return Message(failure, reply_to=message)


client_app = ClientApp()
client_app.train()(_train)
