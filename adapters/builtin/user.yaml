# Built-in tools about the person and the connection. No organisation's policy applies to them.
list_orgs:
  title: List organisations
  description: List this connection's organisations, your roles in each, and which is active.
  output:
    properties:
      items:
        type: array
        items:
          type: object
          properties:
            id: {type: string}
            name: {type: string}
            active: {type: boolean}
            roles: {type: array, items: {type: string}}
            useMcp: {type: boolean}
            sendMcp: {type: boolean}

switch_org:
  title: Switch organisation
  description: >-
    Choose the organisation for reads that name none. Other chats share that choice, so a write must always name its org.
  destructive: false
  output:
    properties:
      id: {type: string}
      name: {type: string}

list_connections:
  title: List connections
  description: List the programs that you have connected, newest first, ended ones too.
  input:
    properties:
      cursor: {type: string, maxLength: 100, description: The last nextCursor.}
      limit: {type: integer, minimum: 1, maximum: 100, default: 50}
  output:
    properties:
      total: {type: integer}
      nextCursor: {type: string}
      items:
        type: array
        items:
          type: object
          properties:
            id: {type: string}
            clientId: {type: string}
            name: {type: string}
            org: {type: string, description: Null for a connection to all organisations.}
            scopes: {type: array, items: {type: string}}
            current: {type: boolean, description: Whether this call came through it.}
            createdAt: {type: string}
            expiresAt: {type: string}
            revokedAt: {type: string}

revoke_connection:
  title: Revoke connection
  description: End one of your connections for good. The program can connect again.
  destructive: true
  input:
    properties:
      id: {type: string, maxLength: 100, description: From list_connections.}
    required: [id]
  output:
    properties:
      id: {type: string}
      revokedAt: {type: string}

list_events:
  title: List events
  description: >-
    List approvals decided, writes reconciled, budgets near their limit and access changed, oldest first.
    Pass nextCursor next time, to miss nothing.
  input:
    properties:
      cursor: {type: string, maxLength: 200, description: By default a week ago.}
      wait_s: {type: integer, minimum: 0, maximum: 40, default: 0, description: To wait for a first event.}
      limit: {type: integer, minimum: 1, maximum: 100, default: 50}
  output:
    properties:
      nextCursor: {type: string}
      more: {type: boolean}
      items:
        type: array
        items:
          type: object
          properties:
            type: {type: string}
            time: {type: string}
            org: {type: string}
            call_id: {type: string}
            tool: {type: string}
            data: {type: object}
