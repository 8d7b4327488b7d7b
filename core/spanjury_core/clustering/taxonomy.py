"""What kind of error a message tells of, by the words and codes that libraries use, in ten languages."""

import re

from spanjury_schemas.clusters import Taxonomy

_ABSENT = (
    r"(?:not|n't) (?:be )?found|notfound|never existed|no record of|\bno [a-z]+ at <|sconosciut|desconocid"
    r"|no such|not exist|n't exist|(?:not|n't|unable to|failed to) (?:find|locate)|no longer exist"
    r"|\bno .{0,40}(?:found|exists?|match)|\bunknown\b|\bundefined\b|\bno [a-z]+ (?:with|named|matching)\b"
    r"|no (?:se )?(?:ha )?encontr|no existe|não (?:foi )?encontr|não existe|introuvable|non trouv|n'existe pas|aucune? "
    r"|nicht gefunden|existiert nicht|nicht vorhanden|unbekannt|non trovat|non esiste|niet gevonden"
    r"|не найден|не существ"
    r"|不存在|未找到|找不到|見つかりま|存在しま|찾을 수 없|존재하지"
)
_EXPIRED = (
    r"expir|lapsed|no longer valid|périmé|caduc|vencid|venci[óo]|abgelaufen|scadut|verlopen"
    r"|ист[её]к|просроч|过期|過期|失效"
    r"|期限が?切れ|만료"
)
_CREDENTIAL = (
    r"\btoken\b|api.?key|access key|secret|credential|\bjwt|oauth|session|password|jeton|sesión|sessão|sitzung|passwort"
    r"|clave|chave|\bclé|contraseña|senha|mot de passe|токен|ключ|пароль|令牌|密钥|密码|トークン|パスワード|토큰"
)
_INVALID = (
    r"unsupported|not supported|not one of"
    r"|invalid|not (?:a )?valid|incorrect|wrong|inválid|no (?:es )?válid|ungültig|non valid|неверн|недействит|некоррект"
    r"|无效|不正确|無効|不正|유효하지|잘못된"
)
_TOO_LITTLE = (
    r"insuf+ici|insuffisant|not (?:have )?(?:enough|sufficient)|too low|suficiente|unzureichend|nicht ausreich"
    r"|reicht nicht|недостаточно|不足|부족"
)
_FUNDS = r"fund|balance|money|saldo|fondos|fonds|solde|guthaben|deckung|gedeckt|fondi|средств|余额|残高|잔액"


def _both(one: str, other: str) -> str:
    return f"(?:{one}).{{0,60}}(?:{other})|(?:{other}).{{0,60}}(?:{one})"


# These go on to name a field, whose name may be `timeout` or `token`.
_ABOUT_A_NAME = {
    Taxonomy.BUG: r"\b(?:key|attribute|name) error|unexpected keyword",
    Taxonomy.MISSING_ARGUMENT: r"(?:missing|required) (?:field|property|param|argument|positional|keyword)",
    Taxonomy.INVALID_INPUT: (
        r"(?:must|should) be (?:an? (?:[a-z-]+ )?(?:int|num|str|bool|list)|one of|between|positive)"
    ),
}

# The first match holds, so the narrow come before the wide.
_WORDS = {
    Taxonomy.TLS: (
        r"\b(?:ssl|tls|x509|cert)\b|certificate (?:verif|has expired|signed|chain|is not trusted)|self.signed"
    ),
    Taxonomy.DNS: (
        r"enotfound|eai again|nxdomain|getaddrinfo|\bdns (?:error|fail|lookup|resol|quer)"
        r"|no such host|host ?name.{0,12}resolve"
        r"|name resolution|name not resolved"
        r"|(?:not|to) resolve (?:the )?(?:host|<host>)|name or service not known|unknown host|解析域名|名前解決"
    ),
    Taxonomy.DISK_FULL: (
        r"enospc|no space left|disk ?(?:is )?(?:full|space|quota)|no queda espacio|espaço em disco|espace disque"
        r"|speicherplatz|места на (?:диске|устройстве)|磁盘|ディスク|디스크"
    ),
    Taxonomy.OUT_OF_MEMORY: (
        r"out of (?:memory|ram)|memory (?:error|limit)|\boom|enomem|(?:not|to) allocate|heap space|memoria|mémoire"
        r"|arbeitsspeicher|памяти|内存|メモリ|메모리"
    ),
    Taxonomy.CONTEXT_LENGTH: (
        r"context (?:length|window|limit)|(?:prompt|input) is too long|too many tokens|kontext(?:fenster|länge)"
        r"|上下文|トークン数"
    ),
    Taxonomy.CONTENT_FILTER: r"content (?:filter|policy|management)|safety (?:system|filter|setting)|moderation",
    Taxonomy.CONNECTION_LIMIT: (
        r"too many (?:clients|connections)|connection slots|max connections|queue pool|连接数"
        r"|pool.{0,30}(?:exhaust|is full)|connection from the (?:connection )?pool"
    ),
    Taxonomy.DEADLOCK: r"deadlock|lock wait|could not serialize|verklemmung|interbloq|взаимоблок|死锁|デッドロック",
    Taxonomy.QUOTA: (
        r"(?:daily|monthly|current|plan|billing).{0,30}(?:quota|allowance)|insufficient quota|out of .{0,12}credits"
        r"|quota.{0,50}(?:month|day|billing)|(?:cuota|cota|quota) (?:mensu|mensal|diari)"
    ),
    Taxonomy.RATE_LIMIT: (
        r"rate ?limit|rate exceeded|too many (?:requests|calls)|throttl|slow down|per.(?:minute|min|second)\b"
        r"|request (?:limit|quota)|demasiadas (?:solicitudes|peticiones)|muitas (?:requisi|solicita)"
        r"|l[ií]mite de (?:requi|requê|solicit|petici|tasa|taxa|débit|velocidad)|trop de (?:requêtes|demandes)"
        r"|zu viele anfragen|anfragelimit|troppe richieste|много запросов|лимит запросов|频繁|限流|频率|レート制限"
        r"|リクエスト.{0,8}(?:多すぎ|上限)|요청이 너무"
    ),
    Taxonomy.TIMEOUT: (
        r"time[d]?[ -]?out|deadline exceeded|(?:not|n't|to|never) (?:respond|answer|reply)|no (?:response|answer|reply)"
        r"|took (?:too long|longer)|time exceeded|time limit|tiempo de espera|tempo (?:limite|esgotado|scaduto)"
        r"|délai.{0,30}(?:dépassé|expiré)|zeitüberschreitung|zeitlimit|тайм-?аут|время (?:ожидания|выполнения)"
        r"|no respond|não respond|pas répondu|ne répond|antwortet nicht|超时|逾時|タイムアウト|시간.{0,12}초과"
    ),
    Taxonomy.AUTHENTICATION: (
        r"unauthori[sz]ed|unauthenticated|not authenticated|authentication (?:error|fail)|invalid grant|bad credentials"
        r"|log ?in.{0,30}(?:failed|rejected)|authentifizierung|autentica[cç]|authentification|认证失败|認証に失敗|"
        + _both(_CREDENTIAL, f"{_EXPIRED}|{_INVALID}|revo[kcq]|reject|révoq|widerrufen|missing")
    ),
    Taxonomy.PERMISSION: (
        r"forbidden|permission|access (?:is |was )?denied|not authori[sz]ed|eacces|eperm|privilege|no access"
        r"|have .{0,40}access|not allowed to|\bscopes?\b|permiso|permiss[ãa]o|acces+o (?:de)?nega"
        r"|prohibido|accès (?:ref|int)"
        r"|autoris|zugriff|berechtigung|permess|доступ запрещ|отказано в доступе|нет прав|недостаточно прав|权限|无权"
        r"|権限|アクセスが拒否|권한"
    ),
    Taxonomy.CONNECTION_LOST: (
        r"connection (?:was )?(?:reset|closed|aborted|lost|dropped|terminated)"
        r"|(?:closed|lost|reset) (?:the )?connection"
        r"|econnreset|socket hang|broken pipe|epipe|disconnected|unexpected eof"
    ),
    Taxonomy.UNREACHABLE: (
        r"connection (?:was )?(?:refused|error|failed)|econnrefused|actively refused|erreichbar|no route to"
        r"|(?:not|n't|to) (?:connect|establish)|(?:not|n't|unable to|failed to) reach|unreachable"
        r"|refused (?:the )?connection|conexi[oó]n|conex[ãa]o"
        r"|connexion|verbindung|connessione|соединени|подключ|连接|接続|연결"
    ),
    Taxonomy.UNAVAILABLE: (
        r"(?:service|server|temporarily|currently) (?:is )?unavailable|overloaded|bad gateway"
        r"|(?:under|for|scheduled) maintenance|maintenance (?:window|mode)"
        r"|\bis down\b|outage"
        r"|no healthy upstream|servi\w+ .{0,20}(?:no |non |in)disponi|mantenimiento|manutenção|wartung"
        r"|сервис.{0,20}недоступ|服务.{0,4}不可用|维护|メンテナンス|점검"
    ),
    Taxonomy.INSUFFICIENT_FUNDS: _both(_FUNDS, _TOO_LITTLE),
    Taxonomy.SOLD_OUT: (
        r"out of stock|sold out|fully booked"
        r"|(?:insufficient|not enough|no) (?:stock|inventory|seats|rooms)|not in stock"
        r"|agotad|esgotad|sin (?:stock|existencias)|sem estoque|rupture de stock|épuisé|ausverkauft|ausgebucht"
        r"|auf lager|vorrätig|esaurit|нет в наличии|缺货|售罄|库存不足|在庫|売り切れ|満[席室]|품절|매진"
    ),
    Taxonomy.ENCODING: r"unicode (?:de|en)code|codec can|\butf-?8\b|invalid byte",
    Taxonomy.MISSING_DEPENDENCY: (
        r"no module named|(?:module|package|command) not found|import error|cannot find (?:module|package)"
        r"|not installed|pas installé|nicht installiert|está instalado|befehl nicht|commande introuvable|未安装"
        r"|executable.{0,12}not found|not recognized as an internal"
    ),
    Taxonomy.SYNTAX: r"s[yi]nta(?:x|ss)|indentation error|синтакси|语法|構文|구문",
    Taxonomy.TOO_LARGE: (
        r"too (?:large|big|long)|trop long|zu lang|demasiado largo"
        r"|size.{0,30}(?:exceed|limit)|exceed.{0,30}size|demasiado grande|muito grande"
        r"|trop (?:volumin|grand|gros)|zu groß|troppo grande|слишком больш|过大|太大|大きすぎ|サイズ.{0,12}超え|너무 큽"
    ),
    Taxonomy.EXPIRED: _EXPIRED,
    Taxonomy.DUPLICATE: (
        r"already (?:exists|in use|taken|registered)|duplicate|unique (?:constraint|violation)|eaddrinuse|duplicad"
        r"|ya existe|já existe|existe déjà|existiert bereits|bereits vorhanden|esiste già|уже существует|已存在|重复"
        r"|[既す]で?に存在|重複|이미 존재"
    ),
    Taxonomy.ALREADY_DONE: (
        r"\balready\b|\bya (?:fue|ha|está|se)|\bjá (?:foi|está)|\bdéjà\b|\bbereits\b|\bgià\b"
        r"|\bуже\b|済み|既に|すでに|已经|이미"
    ),
    Taxonomy.CONFLICT: (
        r"conflict|conflit|konflikt|конфликт|冲突|競合|충돌|precondition failed|\betag\b|version mismatch"
        r"|modified by an|concurrent"
    ),
    Taxonomy.BLOCKED: (
        r"\b(?:locked|frozen|suspended|deactivated|disabled)\b|bloquead|congelad|suspendid|bloqué|verrouillé|suspendu"
        r"|gesperrt|bloccat|заблокир|приостановл|冻结|锁定|凍結|ロックされ|잠겨"
    ),
    Taxonomy.MISSING_ARGUMENT: (
        r"(?:field|is|are) required|missing required"
        r"|mandatory|\bis missing|(?:not|n't) be (?:empty|blank)|obligat[oó]"
        r"|obrigatóri|obbligatori|pflichtfeld"
        r"|erforderlich|обязательн|必填|不能为空|必須|필수"
    ),
    Taxonomy.BUG: (
        r"none type|null pointer|nil pointer|of (?:null|undefined)|is not (?:a function|defined|callable)|by zero"
        r"|out of (?:range|bounds)|\b(?:index|reference|recursion) error"
    ),
    Taxonomy.NOT_FOUND: f"enoent|{_ABSENT}",
    Taxonomy.INVALID_INPUT: (
        f"{_INVALID}|validation|malformed|bad request|unprocessable|(?:must|should) (?:be an?|match)|\\bformat"
    ),
    Taxonomy.SERVER_ERROR: r"internal (?:server )?error|err(?:or|o|eur|ore) intern|interner|内部",
}

_STATUSES = {
    "40[06]|415|422": Taxonomy.INVALID_INPUT,
    "401": Taxonomy.AUTHENTICATION,
    "402": Taxonomy.QUOTA,
    "403": Taxonomy.PERMISSION,
    "404|410": Taxonomy.NOT_FOUND,
    "409|412": Taxonomy.CONFLICT,
    "408|504|524": Taxonomy.TIMEOUT,
    "413": Taxonomy.TOO_LARGE,
    "429": Taxonomy.RATE_LIMIT,
    "500": Taxonomy.SERVER_ERROR,
    "502|503|529": Taxonomy.UNAVAILABLE,
}


_COMPILED = [
    *((re.compile(pattern), kind) for kind, pattern in (*_ABOUT_A_NAME.items(), *_WORDS.items())),
    *((re.compile(rf"\b(?:{codes})\b"), kind) for codes, kind in _STATUSES.items()),
]
_WORD_BREAK = re.compile("_|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")


def plain(text: str) -> str:
    """Lower-case text in which `NoSuchKey` and `rate_limit` are plain words."""
    # Some APIs give every refusal this type.
    return _WORD_BREAK.sub(" ", text).lower().replace("invalid request error", "")


def classify(template: str) -> Taxonomy:
    """In a template, any number of three digits is a code."""
    said = plain(template)
    return next((kind for pattern, kind in _COMPILED if pattern.search(said)), Taxonomy.OTHER)
