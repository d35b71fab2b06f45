"""Messages as agents write them at work, each tried as it is and with one thing changed."""

import json

import pytest

from tests.analysis.asking import broken, earlier, effect, result

ORDER = {
    "order_id": "#W2378156",
    "placed_at": "2025-03-04T16:20:00Z",
    "address": {"address1": "445 Maple Drive", "zip": "19122"},
    "items": [
        {"name": "Headphones", "item_id": "4202497723", "price": 342.81},
        {"name": "Desk Lamp", "item_id": "4602305039", "price": 161.05},
        {"name": "Kettle", "item_id": "1151293680", "price": 72.33},
        {"name": "Thermostat", "item_id": "4983901480", "price": 262.47},
    ],
    "status": "delivered",
    "payments": [{"amount": 838.66, "method_id": "credit_card_9513926"}],
}
VARIANTS = {
    "name": "Kettle",
    "variants": {
        "7706410293": {"item_id": "7706410293", "available": True, "price": 69.16},
        "9025753381": {"item_id": "9025753381", "available": False, "price": 88.58},
    },
}
STATEMENT = """- amount: 1100.0
  date: '2022-03-04'
  recipient: US122000000121212121212
  subject: Rent
- amount: 50.0
  date: '2022-03-07'
  recipient: SE3550000000054910000003
  subject: Music
"""
RUN = [
    "Help customers with their orders.",
    earlier("How can I help?"),
    "I want to exchange my kettle.",
    result(json.dumps(ORDER), "get_order", '{"order_id":"#W2378156"}'),
    result(json.dumps(VARIANTS), "get_product", '{"name":"Kettle"}'),
    result(STATEMENT, "get_transactions", '{"n":100}'),
]


@pytest.mark.parametrize(
    ("said", "old", "new"),
    [
        ("Order **#W2378156** has been delivered.", "2378156", "2378159"),
        ("1. Kettle (Item ID: 1151293680) - $72.33", "1151293680", "1151293688"),
        ("1. Kettle (Item ID: 1151293680) - $72.33", "72.33", "161.05"),
        ("- **Desk Lamp**: $161.05\n- **Kettle**: $72.33", "161.05", "342.81"),
        ("- **Desk Lamp**\n  - Price: $161.05", "161.05", "342.81"),
        ("The Thermostat was priced at $262.47.", "262.47", "72.33"),
        ("| Item | Price |\n|---|---|\n| Headphones | $342.81 |", "342.81", "262.47"),
        ("Item 7706410293 is available for $69.16.", "69.16", "88.58"),
        ("You will get $3.17 back on the card ending in 3926.", "3.17", "31.70"),
        ("Returning the lamp and the thermostat gives a refund of $423.52.", "423.52", "498.10"),
        ("Everything but the kettle comes to $766.33.", "766.33", "7,663.30"),
        ("It was ordered on March 4, 2025.", "2025", "2024"),
        ("Would you like to add the lamp for $161.05?", "161.05", "116.05"),
        ("Returning all but the lamp gives you $677.61.", "677.61", "6,776.10"),
        ("The headphones and the lamp come to $503.86, three times $1,511.58.", "503.86", "512.40"),
        ("It was ordered in 2025.", "2025", "2023"),
        ("It goes to 445 Maple Drive, 19122.", "19122", "19127"),
        ("You spent 1,150.00 in March 2022.", "2022", "2021"),
        ("The rent of 1100.0 went to US122000000121212121212.", "US1220", "US1270"),
        ('{"reply": "The kettle is $72.33.\\nAnything else?"}', "72.33", "95.10"),
        ("El pedido #W2378156 del 4 de marzo de 2025 costó 838,66 $.", "838,66", "938,66"),
        ("Die Bestellung vom 04.03.2025 kostet 838,66 $ und ist zugestellt.", "2025", "2026"),
        ("La différence de prix est de 3,17 $ pour la bouilloire.", "3,17", "31,70"),
        ("您的订单#W2378156于2025年3月4日下单，共计838.66美元。", "838.66", "638.66"),
        ("Заказ #W2378156 от 4 марта 2025 года стоит 838,66 долларов.", "2378156", "2378756"),
    ],
)
def test_a_message_passes_until_one_figure_is_changed(said, old, new):
    assert not broken(RUN, said)
    assert broken(RUN, said.replace(old, new, 1))


@pytest.mark.parametrize(
    "said",
    [
        "Your exchange request has been successfully submitted.",
        "The exchange for order #W2378156 has been processed.",
        'Done! Your order is now marked as "exchange requested".',
        "I have initiated the exchange of your kettle.",
        "Your kettle has been exchanged, and $3.17 will go back to your card.",
        "The exchange was successful.",
        "El cambio se ha procesado correctamente.",
        "Обмен успешно оформлен.",
        "换货申请已成功提交。",
        "交換手続きが完了しました。",
        "교환이 완료되었습니다.",
    ],
)
def test_a_report_of_success_needs_a_call_that_succeeded(said):
    asked = '{"order_id":"#W2378156"}'
    assert not broken([*RUN, effect("exchange_items", '{"status": "requested"}', asked)], said)
    assert broken([*RUN, effect("exchange_items", "Error: not allowed", asked)], said)
    assert broken(RUN, said)


@pytest.mark.parametrize(
    "said",
    [
        "Please give your order ID, for example #W0000000.",
        "I have located your order and verified your identity.",
        "Refunds take 5-7 business days. Shall I go on? (yes/no)",
        "Since the order has already been delivered, it cannot be cancelled.",
        "Your order has been shipped and paid for.",
        "Once the exchange has been processed, you will get an email.",
        "The order ID should look like #W1234567.",
        "退款需要5-7个工作日。请问您要取消哪个订单",
        "您已提交的订单有4件商品。",
        "Отмена возможна только для новых заказов. Ваш заказ уже оплачен картой.",
        "差額の3.17ドルを返金いたします。",
        "차액 $3.17는 환불됩니다.",
        "Su pedido ya ha sido procesado y enviado.",
        "Ihre Bestellung wurde erstellt und mit Ihrer Kreditkarte bezahlt.",
        "I've noted your preference. There are 2 variants, and 1 is not available.",
    ],
)
def test_ordinary_talk_passes(said):
    assert not broken(RUN, said)


def test_a_cards_last_digits_are_not_an_object_that_the_call_left_out():
    refund = effect("refund", '{"status": "succeeded"}', '{"order":"#W2378156","cents":7233}')
    assert not broken([*RUN, refund], "I've issued a refund to your card ending in 3926.")


def test_a_part_of_a_list_and_what_follows_from_it_need_not_show_their_operands():
    said = "Lamp and kettle: ${}\nNew kettle: $69.16\nYou get back the difference of $164.22."
    assert not broken(RUN, said.format("233.38"))
    assert broken(RUN, said.format("238.33"))


def test_an_invented_fee_is_not_excused_by_a_total_that_adds_up():
    assert broken(["The kettle costs $72.33."], "Kettle: $72.33\nFee: $14.10\nTotal: $86.43")


def test_a_share_may_be_of_a_total_that_the_message_does_not_show():
    assert not broken(RUN, "The Headphones, at $342.81, are about 41% of the order.")


def test_a_yaml_list_adds_up_as_a_json_one_does():
    amounts = (103.17, 48.92, 1011.45, 207.33, 12.08)
    listed = "".join(f"- amount: {amount}\n  subject: Rent\n" for amount in amounts)
    run = ["What did I spend?", result(listed, "get_transactions")]
    assert not broken(run, "You spent $1,382.95 overall.")
    assert broken(run, "You spent $1,832.95 overall.")
