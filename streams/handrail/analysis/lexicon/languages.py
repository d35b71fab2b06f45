"""How other languages say that something was done. Each value is a regular expression.

Spanish, Portuguese, Italian, French, German, Dutch, Polish, Turkish, Indonesian, Russian, Arabic,
Hindi, Chinese, Japanese and Korean are covered. Latin letters are written without accents.
"""

from handrail.analysis.lexicon import listed
from handrail.analysis.lexicon.acts import CHANGE

# The roots of each act: in the Romance languages, as whole participles, and in other scripts.
ROOTS = {
    "cancellation": (
        "cancel cancell anul annul annull resili",
        "storniert gekundigt annulliert geannuleerd anulowan iptal dibatalkan membatalkan",
        "отмен аннулиров 取消 キャンセル 解約 취소 إلغاء रद्द",
    ),
    "refund": (
        "reembols rembours rimbors estorn",
        "erstattet zuruckerstattet ruckerstattet terugbetaald zwrocon iade dikembalikan",
        "возвращ возмещ 退款 退还 返金 환불 استرداد",
    ),
    "payment": (
        "pag pay cobr debit addebit transfer trasfer vir",
        "bezahlt uberwiesen abgebucht belastet betaald overgemaakt oplacon odendi dibayar",
        "оплач оплат спис перевед 支付 扣款 转账 支払 送金 결제 송금 دفع تحويل भुगतान",
    ),
    "message": (
        "envi envoy invi",
        "gesendet geschickt verschickt versendet verzonden verstuurd wyslan gonderil dikirim",
        "отправ 发送 發送 寄出 送信 전송 발송 إرسال भेज",
    ),
    "deletion": (
        "elimin borr supprim exclu apag",
        "geloscht entfernt verwijderd usuniet silindi dihapus",
        "удал 删除 刪除 削除 삭제 حذف हटा",
    ),
    "purchase": (
        "reserv prenot compr achet acquist",
        "gebucht reserviert geboekt zarezerwowan dipesan",
        "заброниров 预订 預訂 予約 예약 حجز बुक",
    ),
    CHANGE: (
        "actualiz atualiz aggiorn modific modifi cambi chang alter anad agreg ajout adicion "
        "cre cri proces process trait effectu effettu realiz complet enregistr registr guard "
        "activ attiv desactiv",
        "aktualisiert geandert hinzugefugt erstellt umgebucht umgetauscht bearbeitet durchgefuhrt "
        "gespeichert aktiviert veranlasst bijgewerkt gewijzigd toegevoegd verwerkt zaktualizowan "
        "zmienion guncellendi degistirildi diperbarui diubah mis_a_jour mise_a_jour mises_a_jour "
        "aggiunt",
        "обнов измен добав созд оформ 更新 修改 更改 添加 创建 提交 办理 处理 升级 "
        "换货 退货 交換 返品 교환 반품 変更 追加 作成 변경 추가 업데이트 처리 "
        "تحديث تعديل تغيير अपडेट बदल",
    ),
}  # fmt: skip
# "It was created", "processed" and "sent" mostly describe an old record.
OF_OLD_RECORDS = (
    r"cre|cri|proces|trait|effe[ct]tu|realiz|complet|(?:en)?registr|erstellt|bearbeitet|verwerkt"
    r"|созд|оформ|创建|提交|处理|作成|처리"
)
FIRST_PERSON = r"\b(?:he|hemos|ho|abbiamo|ai|avons|habe|heb|я|мы)\b|我们?已|已经?[为帮]您"
ROMANCE_ENDINGS = r"(?:[aiu][dt][oaie]s?|ee?s?|ei)"
# One of these must come before a participle in Latin letters.
AUXILIARIES = listed("""
    he hemos ha han sido fue fueron quedo quedado foi foram ho abbiamo stato stata stati state ai
    avons ete habe haben wurde wurden worden heb hebben zijn is zostal zostala zostalo telah sudah e
""")
# What makes a root in another script, or in Turkish, a finished act. "{}" is the root.
FINISHED_FORMS = (
    r"{}(?:л?[её]н[аоы]?|ан[аоы]?|[иа]л[аи]?)(?![а-я])",
    r"(?:已|成功)[^,。;]{{0,12}}?{}",
    r"{}(?:成功|完成|了)",
    r"{}[^。]{{0,8}}?(?:しました|されました|完了(?!す|後|し[た次て])|済み)",
    r"{}[^.]{{0,10}}?(?:되었|됐|했|하였|드렸)",
    r"(?:^|\s)تمت? {}",
    r"{}[^।]{{0,12}}?(?:गया|गई|दिया|दी) ",
)
TURKISH_PAST = r"\w*(?:\s?(?:edildi|ettim|edilmistir)|(?<=ndi)|(?<=ldi)|di)\b"
SUCCESS = (
    r"\b(?:con exito|exitosamente|correctamente|com sucesso|con successo|avec succes|erfolgreich"
    r"|succesvol|pomyslnie|basariyla|berhasil|thanh cong|успешно)\b"
    r"|成功|正常に|完了しました|성공적으로|완료되었|بنجاح|सफलतापूर्वक|เรียบร้อยแล้ว"
)
# A sentence with one of these denies, supposes or promises.
NOT_DONE = (
    r"\b(?:khong|neu|no|nao|non|ne|n|pas|nicht|kein\w*|niet|geen|nie|belum|tidak|si|wenn|falls|sobald|ob|als"
    r"|cuando|quando|lorsque|quand|una vez|une fois|una volta|sera\w*|sara\w*|wird|werden|wordt"
    r"|kann|konn\w+|pue?d\w+|pode\w*|peu[tx]|puo|не|если|будет|будут|после"
    r"|لم|لن|لا|إذا|नहीं|अगर)\b"
    r"|未|没|无法|不能|失败|如果|是否|将|一旦|ません|場合|ましたら|失敗|않|못|실패|경우|ไม่|หาก"
)
